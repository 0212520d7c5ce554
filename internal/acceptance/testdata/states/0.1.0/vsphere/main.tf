terraform {
  required_providers {
    berth = { source = "registry.terraform.io/berth/berth" }
  }
}

provider "berth" {
  vsphere = {}
}

variable "protected" {
  default = true
}

resource "berth_volume" "disk" {
  for_each            = toset(["data", "wal", "scratch"])
  name                = each.key
  size_gib            = 8
  labels              = { role = each.key }
  description         = "the ${each.key} volume"
  deletion_protection = var.protected
  timeouts            = { create = "5m" }
  vsphere             = { datastore = "fast", provisioning = "thin", storage_policy = "silver", tags = [{ category = "team", name = "db" }] }
}

resource "berth_server" "db" {
  name                = "db"
  image               = "ubuntu-24.04"
  cpus                = 4
  memory_mib          = 8192
  boot_disk_gib       = 40
  networks            = [{ network = "VM Network", ip_address = "192.0.2.10/24", gateway = "192.0.2.1" }]
  dns_servers         = ["192.0.2.53"]
  dns_search          = ["example.com"]
  user_data           = "#cloud-config\nhostname: db\n"
  power_state         = "running"
  allow_restart       = true
  wait_for_ip         = false
  labels              = { team = "red", empty = "" }
  description         = "the database"
  deletion_protection = var.protected
  timeouts            = { create = "20m", delete = "10m" }

  vsphere = {
    cluster                = "prod"
    datastore              = "fast"
    folder                 = "apps"
    storage_policy         = "gold"
    tags                   = [{ category = "env", name = "prod" }]
    cpu_hot_add            = true
    cores_per_socket       = 2
    memory_reservation_mib = 1024
    data_controller        = "pvscsi"
    extra_config           = { "guestinfo.role" = "db" }
  }

  volumes = [
    { volume_id = berth_volume.disk["data"].id },
    { volume_id = berth_volume.disk["wal"].id, lun = 2, vsphere = { independent = true } },
  ]
}

resource "berth_volume_attachment" "scratch" {
  server_id   = berth_server.db.id
  volume_id   = berth_volume.disk["scratch"].id
  detach_mode = "stop"
  take_over   = true
  timeouts    = { delete = "5m" }
  lun         = 3
  vsphere     = { independent = true }
}
