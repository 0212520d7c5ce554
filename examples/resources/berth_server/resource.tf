resource "berth_volume" "data" {
  name     = "db-1-data"
  size_gib = 500
  vsphere  = { datastore = "fast" }
}

resource "berth_server" "db" {
  name       = "db-1"
  image      = "ubuntu-24.04"
  cpus       = 4
  memory_mib = 8192
  networks   = [{ network = "VM Network" }]
  vsphere    = { cluster = "prod", datastore = "fast" }
  volumes    = [{ volume_id = berth_volume.data.id }]
}
