# build.sh sets the variables.
name: scheduld
version: ${VERSION}
arch: ${ARCH}
section: admin
priority: optional
maintainer: The scheduld authors
homepage: https://github.com/scheduld/scheduld
description: |-
  timers, cron jobs, processes and batches from one file
  scheduld runs an application's background work: it fires aligned timers and
  cron jobs, supervises processes and talks to them over pipes, keeps database
  pools, and runs parallel, resumable batches over big tables.
umask: 0o022

contents:
  - { src: "${STAGE}/scheduld", dst: /usr/bin/scheduld, expand: true }
  - { src: systemd/scheduld.service, dst: /usr/lib/systemd/system/scheduld.service }
  - { src: systemd/scheduld.user.service, dst: /usr/lib/systemd/user/scheduld.service }
  - { src: packaging/scheduld.toml, dst: /etc/scheduld/scheduld.toml, type: "config|noreplace" }
  - { dst: /etc/scheduld/conf.d, type: dir }

  - { src: "${STAGE}/scheduld.1.gz", dst: /usr/share/man/man1/scheduld.1.gz, expand: true }
  - { src: "${STAGE}/completion.bash", dst: /usr/share/bash-completion/completions/scheduld, expand: true }
  - { src: "${STAGE}/completion.zsh", dst: /usr/share/zsh/vendor-completions/_scheduld, expand: true, packager: deb }
  - { src: "${STAGE}/completion.zsh", dst: /usr/share/zsh/site-functions/_scheduld, expand: true, packager: rpm }
  - { src: "${STAGE}/completion.fish", dst: /usr/share/fish/vendor_completions.d/scheduld.fish, expand: true }
  - { src: docs/*.md, dst: /usr/share/doc/scheduld/ }

  # Not under doc/, which slim images leave out.
  - { src: "${STAGE}/scheduld.schema.json", dst: /usr/share/scheduld/scheduld.schema.json, expand: true }
  - { src: config.example.toml, dst: /usr/share/scheduld/config.example.toml }
  - { src: clients/php/Scheduld.php, dst: /usr/share/scheduld/clients/Scheduld.php }
  - { src: clients/python/scheduld.py, dst: /usr/share/scheduld/clients/scheduld.py }
  - { src: clients/node/scheduld.*, dst: /usr/share/scheduld/clients/ }

scripts:
  postinstall: packaging/postinstall.sh
  preremove: packaging/preremove.sh
