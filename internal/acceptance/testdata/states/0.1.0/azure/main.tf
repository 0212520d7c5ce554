terraform {
  required_providers {
    berth = { source = "registry.terraform.io/berth/berth" }
  }
}

provider "berth" {
  azure = {}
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
  azure               = { sku = "Premium_LRS", zone = "1", disk_encryption_set_id = "keys" }
}

resource "berth_server" "db" {
  name                = "db"
  image               = "Canonical:ubuntu-24_04-lts:server:latest"
  cpus                = 4
  memory_mib          = 8192
  boot_disk_gib       = 30
  networks            = [{ network = "main/app" }]
  user_data           = "#cloud-config\nhostname: db\n"
  power_state         = "running"
  allow_restart       = true
  wait_for_ip         = false
  labels              = { team = "red", empty = "" }
  description         = "the database"
  deletion_protection = var.protected
  timeouts            = { create = "20m", delete = "10m" }

  azure = {
    machine_type                = "Standard_D4s_v5"
    zone                        = "1"
    admin_username              = "azureuser"
    computer_name               = "db"
    boot_disk_encryption_set_id = "keys"
    ssh_public_keys             = ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g stand-in"]
  }

  volumes = [
    { volume_id = berth_volume.disk["data"].id },
    { volume_id = berth_volume.disk["wal"].id, lun = 2, azure = { caching = "ReadOnly" } },
  ]
}

resource "berth_volume_attachment" "scratch" {
  server_id   = berth_server.db.id
  volume_id   = berth_volume.disk["scratch"].id
  detach_mode = "stop"
  take_over   = true
  timeouts    = { delete = "5m" }
  lun         = 3
  azure       = { caching = "ReadOnly", force_detach = true }
}
