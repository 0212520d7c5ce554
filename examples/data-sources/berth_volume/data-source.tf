data "berth_volume" "data" {
  name = "db-1-data"
}

output "holders" {
  value = data.berth_volume.data.server_ids
}
