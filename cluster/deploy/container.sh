#!/bin/sh
# What each of Reverie's containers runs: secrets, head, worker, train ARGUMENTS..., or any other command.
set -eu

if [ "$1" = secrets ]; then
    for name in ray_token redis_password grafana_password; do
        [ -s "/secrets/$name" ] || python -c 'import secrets; print(secrets.token_hex(32))' >"/secrets/$name"
    done
    printf 'appendonly yes\nsave ""\ndir /data\nrequirepass %s\n' "$(cat /secrets/redis_password)" >/secrets/redis.conf
    exit
fi

REVERIE_REDIS_PASSWORD=$(cat /secrets/redis_password)
export REVERIE_REDIS_PASSWORD
node="--metrics-export-port=8080 --object-store-memory=1000000000"
case $1 in
head) exec ray start --head --block $node --num-cpus=0 --dashboard-host=0.0.0.0 ;;
worker) exec ray start --address=head:6379 --block $node --num-cpus="$REVERIE_WORKER_CPUS" ;;
train)
    shift
    ray start --address=head:6379 $node --num-cpus=0
    if [ -e "$REVERIE_RUN/run.json" ]; then
        exec reverie resume "$REVERIE_RUN" --address head:6379
    fi
    exec reverie train "$@" --run "$REVERIE_RUN" --address head:6379
    ;;
*) exec "$@" ;;
esac
