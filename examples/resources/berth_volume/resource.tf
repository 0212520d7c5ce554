resource "berth_volume" "data" {
  name                = "db-1-data"
  size_gib            = 500
  deletion_protection = true
  vsphere             = { datastore = "fast" }
}
