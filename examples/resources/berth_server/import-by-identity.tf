import {
  to       = berth_server.db
  identity = { id = "503f1c2e-8a41-4d5b-9c77-0f6e2b1a9d34" }
}
