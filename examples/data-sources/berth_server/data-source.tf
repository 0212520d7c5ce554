data "berth_server" "db" {
  name = "db-1"
}

output "disks" {
  value = data.berth_server.db.disks
}
