name: drey
version: ${VERSION}
arch: ${GOARCH}
section: admin
maintainer: The drey project
description: Runs Apache Flink jobs on YARN, on existing clusters and on a laptop
license: Apache-2.0
# pip fetches Flink, and only local clusters need Java.
recommends: [python3-pip]
overrides:
  deb: {suggests: [default-jre-headless]}
  rpm: {suggests: [java-21-openjdk-headless]}
contents:
  - {src: dist/stage/drey/drey, dst: /usr/bin/drey, file_info: {mode: 0755}}
  - {src: dist/stage/drey/man/*.1.gz, dst: /usr/share/man/man1/}
  - {src: dist/stage/drey/completions/drey.bash, dst: /usr/share/bash-completion/completions/drey}
  - {src: dist/stage/drey/completions/drey.fish, dst: /usr/share/fish/vendor_completions.d/drey.fish}
  - {src: dist/stage/drey/completions/drey.zsh, dst: /usr/share/zsh/vendor-completions/_drey, packager: deb}
  - {src: dist/stage/drey/completions/drey.zsh, dst: /usr/share/zsh/site-functions/_drey, packager: rpm}
  - {src: dist/stage/drey/doc, dst: /usr/share/doc/drey, type: tree}
