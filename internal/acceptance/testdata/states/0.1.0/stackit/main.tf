terraform {
  required_providers {
    berth = { source = "registry.terraform.io/berth/berth" }
  }
}

provider "berth" {
  stackit = {}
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
  stackit             = { zone = "eu01-1", performance_class = "storage_premium_perf4", bootable = false }
}

resource "berth_server" "db" {
  name                = "db"
  image               = "Ubuntu 24.04"
  cpus                = 4
  memory_mib          = 8192
  boot_disk_gib       = 16
  networks            = [{ network = "app", ip_address = "10.0.0.50/20" }]
  user_data           = "#cloud-config\nhostname: db\n"
  power_state         = "running"
  allow_restart       = true
  wait_for_ip         = false
  labels              = { team = "red", empty = "" }
  description         = "the database"
  deletion_protection = var.protected
  timeouts            = { create = "20m", delete = "10m" }

  stackit = {
    machine_type                = "g2i.4"
    zone                        = "eu01-1"
    keypair_name                = "ops"
    security_groups             = ["ssh"]
    boot_disk_performance_class = "storage_premium_perf1"
  }

  volumes = [
    { volume_id = berth_volume.disk["data"].id },
    { volume_id = berth_volume.disk["wal"].id, take_over = true },
  ]
}

resource "berth_volume_attachment" "scratch" {
  server_id   = berth_server.db.id
  volume_id   = berth_volume.disk["scratch"].id
  detach_mode = "stop"
  take_over   = true
  timeouts    = { delete = "5m" }
}
