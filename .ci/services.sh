# Installs and starts private PostgreSQL and Redis servers on loopback, and exports their URLs.

postgres_bin() {
  find /usr/lib/postgresql -name initdb -printf '%h\n' 2>/dev/null | sort -V | tail -n 1
}

install_what_make_needs() {
  local packages=()
  command -v make >/dev/null || packages+=(make)
  python3 -c 'import ensurepip' 2>/dev/null || packages+=(python3-venv)
  apt_install "${packages[@]}"
}

install_what_tests_need() {
  local packages=()
  [ -n "$(postgres_bin)" ] || packages+=(postgresql)
  command -v redis-server >/dev/null || packages+=(redis-server)
  command -v chromium-headless-shell >/dev/null || packages+=(chromium-headless-shell)
  kpsewhich booktabs.sty >/dev/null 2>&1 || packages+=(texlive-latex-recommended)
  command -v npm >/dev/null || packages+=(npm)
  command -v ps >/dev/null || packages+=(procps)
  apt_install "${packages[@]}"
}

apt_install() {
  local sudo=()
  [ $# -gt 0 ] || return 0
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

# PostgreSQL refuses to run as root.
as_postgres() {
  if [ "$(id -u)" = 0 ]; then (cd / && runuser -u postgres -- "$@"); else "$@"; fi
}

free_port() {
  python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

start_services() {
  local postgres_port redis_port
  services_folder=$(mktemp -d /tmp/revbench-services.XXXXXX)
  [ "$(id -u)" != 0 ] || chown postgres "$services_folder"

  postgres_port=$(free_port)
  as_postgres "$(postgres_bin)/initdb" -D "$services_folder/data" -U revbench -A trust -E UTF8 --no-locale >/dev/null
  # -F skips waiting for the disk. The tests that crash PostgreSQL start one of their own.
  as_postgres "$(postgres_bin)/pg_ctl" -D "$services_folder/data" -l "$services_folder/postgres.log" -s -w \
    -o "-F -h 127.0.0.1 -p $postgres_port -k $services_folder" start
  export DATABASE_URL="postgresql://revbench@127.0.0.1:$postgres_port/postgres"

  redis_port=$(free_port)
  redis-server --bind 127.0.0.1 --port "$redis_port" --save '' --dir "$services_folder" >/dev/null &
  redis_pid=$!
  for _ in $(seq 50); do redis-cli -p "$redis_port" ping >/dev/null 2>&1 && break; sleep 0.2; done
  redis-cli -p "$redis_port" ping >/dev/null
  export REDIS_URL="redis://127.0.0.1:$redis_port/0"
}

stop_services() {
  [ -z "${redis_pid:-}" ] || kill "$redis_pid" || true
  [ -n "${services_folder:-}" ] || return 0
  as_postgres "$(postgres_bin)/pg_ctl" -D "$services_folder/data" -m immediate -s stop || true
  rm -rf "$services_folder"
}
