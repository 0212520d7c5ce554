terraform {
  required_providers {
    berth = { source = "registry.terraform.io/berth/berth" }
  }
}

provider "berth" {
  vsphere = {} # VSPHERE_SERVER, VSPHERE_USER, VSPHERE_PASSWORD
}
