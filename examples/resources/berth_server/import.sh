# By id, or by a name that only one server has.
terraform import berth_server.db 503f1c2e-8a41-4d5b-9c77-0f6e2b1a9d34

# On vSphere also by inventory path, or by a BIOS UUID that only one VM has.
terraform import berth_server.db /dc1/vm/apps/db-1
