# terraform query -generate-config-out=found.tf
list "berth_server" "databases" {
  provider = berth

  config {
    name_prefix = "db-"
  }
}
