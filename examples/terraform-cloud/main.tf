terraform {
  required_providers {
    berth = { source = "registry.terraform.io/berth/berth" }
  }
}

# Terraform Cloud sets this when TFC_AZURE_PROVIDER_AUTH is true.
variable "tfc_azure_dynamic_credentials" {
  type = object({
    default = object({ client_id_file_path = string, oidc_token_file_path = string })
    aliases = map(object({ client_id_file_path = string, oidc_token_file_path = string }))
  })
}

provider "berth" {
  azure = {
    client_id_file_path  = var.tfc_azure_dynamic_credentials.default.client_id_file_path
    oidc_token_file_path = var.tfc_azure_dynamic_credentials.default.oidc_token_file_path
  }
}
