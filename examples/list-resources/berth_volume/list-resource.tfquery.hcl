# terraform query -generate-config-out=found.tf
list "berth_volume" "production" {
  provider = berth
  limit    = 1000 # Terraform's default is 100

  config {
    labels = { stage = "production" }
  }
}
