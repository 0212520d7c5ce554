# SERVER,VOLUME: each as its own import takes it.
terraform import berth_volume_attachment.scratch 503f1c2e-8a41-4d5b-9c77-0f6e2b1a9d34,5ed0b618-ddb4-4cc1-866e-92e95df92649
