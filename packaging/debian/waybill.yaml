# Waybill's config. /usr/share/doc/waybill/configuration.md lists every key. Paths are relative to /var/lib/waybill.
#
# Check it:  sudo -u waybill waybill config check --dir /var/lib/waybill
# Apply it:  systemctl reload waybill, for passwords, ACLs, certificates and sharing rules; otherwise restart

listen:
  # Clients. An address other than loopback needs auth.password_file, or allow_anonymous.
  mqtt: 127.0.0.1:1883
  http: 127.0.0.1:8183
  # Other nodes. In a network, make both 0.0.0.0, and let in TCP and UDP for mesh, and TCP for consensus.
  mesh: 127.0.0.1:7883
  consensus: 127.0.0.1:7884

# Until there is a password file, everyone on this machine is an admin.
# auth:
#   password_file: passwords   # sudo -u waybill waybill passwd /var/lib/waybill/passwords admin
#   acl_file: /etc/waybill/acl
#   admins: [admin]
