#!/bin/sh
# Becomes a Redis server that listens on loopback only and saves nothing by itself.
exec redis-server --bind 127.0.0.1 --port "${PORT:-6399}" --save '' --dbfilename example.rdb \
    --enable-debug-command local --loglevel warning --logfile redis.log
