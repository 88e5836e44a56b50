# Ubuntu 23.10 and later give user namespaces only to programs whose profile says so.
# Copy this to /etc/apparmor.d/partywall, with the binary's real path, and run:
#   apparmor_parser -r /etc/apparmor.d/partywall
abi <abi/4.0>,

profile partywall /usr/local/bin/partywall flags=(unconfined) {
  userns,
}
