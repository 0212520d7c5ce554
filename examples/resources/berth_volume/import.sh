# By id, or by a name that only one volume has.
terraform import berth_volume.data 5ed0b618-ddb4-4cc1-866e-92e95df92649
