import {
  to = berth_volume_attachment.scratch
  identity = {
    server_id = "503f1c2e-8a41-4d5b-9c77-0f6e2b1a9d34"
    volume_id = "5ed0b618-ddb4-4cc1-866e-92e95df92649"
  }
}
