import {
  to       = berth_volume.data
  identity = { id = "5ed0b618-ddb4-4cc1-866e-92e95df92649" }
}
