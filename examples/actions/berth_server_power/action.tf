# terraform apply -invoke=action.berth_server_power.restart_db
action "berth_server_power" "restart_db" {
  config {
    server_id = berth_server.db.id
    operation = "restart"
  }
}
