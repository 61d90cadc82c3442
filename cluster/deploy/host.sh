#!/bin/sh
# What `ray up` runs on each host: install, head or worker. More arguments go to `ray start`.
set -eu
checkout=$(cd "$(dirname "$0")/../.." && pwd)
own=~/.reverie
# Not 6379, which a system's own Redis takes.
ray_port=6380 redis_port=6390

configure_redis() {
    address=$(python -c 'import ray.util; print(ray.util.get_node_ip_address())')
    (
        umask 077
        [ -s "$own/redis_password" ] || python -c 'import secrets; print(secrets.token_hex(32))' >"$own/redis_password"
        mkdir -p "$own/redis"
        cat >"$own/redis.conf" <<END
bind $address
port $redis_port
requirepass $(cat "$own/redis_password")
appendonly yes
save ""
dir "$own/redis"
logfile redis.log
daemonize yes
pidfile "$own/redis.pid"
END
    )
    echo "export REVERIE_REDIS_URLS=redis://$address:$redis_port" \
        "REVERIE_REDIS_PASSWORD=\$(cat '$own/redis_password')" >"$own/redis.env"
    . "$own/redis.env"
}

# `ray down` knows nothing of Redis, so Redis is made to end with Ray's head.
start_redis() {
    redis-server "$own/redis.conf"
    for _ in $(seq 120); do
        if REDISCLI_AUTH=$REVERIE_REDIS_PASSWORD redis-cli -h "$address" -p $redis_port ping 2>&1 | grep -q PONG; then
            setsid -f sh -c 'tail --pid="$1" -f /dev/null; kill "$2"' sh \
                "$(pgrep -n -u "$(id -u)" -x gcs_server)" "$(cat "$own/redis.pid")" </dev/null >/dev/null 2>&1
            return
        fi
        sleep 1
    done
    echo "Redis did not start: see $own/redis/redis.log" >&2
    exit 1
}

role=$1
shift
case $role in
install)
    python3 -c 'import sys; sys.exit(0 if sys.version_info >= (3, 14) else "Reverie needs Python 3.14")'
    python3 -m venv "$own/venv"
    "$own/venv/bin/python" -m pip install --quiet --constraint "$checkout/constraints.txt" --editable "$checkout" "$@"
    cat >"$own/env" <<END
export PATH="$own/venv/bin:\$PATH" RAY_AUTH_MODE=token
# Ray reports even that its statistics are off, unless it has no address to report to.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=nowhere
[ ! -e "$own/redis.env" ] || . "$own/redis.env"
END
    # Ray's own commands reach the host through an interactive shell.
    grep -qsF '. ~/.reverie/env' ~/.bashrc || echo '. ~/.reverie/env' >>~/.bashrc
    ;;
head)
    command -v redis-server >/dev/null || { echo "The head needs redis-server, version 7 or later" >&2 && exit 1; }
    . "$own/env"
    ray stop
    configure_redis
    ray start --head --port=$ray_port --metrics-export-port=8080 --autoscaling-config="$HOME/ray_bootstrap_config.yaml" "$@"
    start_redis
    ;;
worker)
    . "$own/env"
    ray stop
    ray start --address="$RAY_HEAD_IP:$ray_port" --metrics-export-port=8080 "$@"
    ;;
esac
