#!/bin/sh
# nginx in one process: files, gzip, includes, listings and errors. `workloads.rs` describes the arguments.
set -eu
case $1 in
prepare)
    /usr/bin/python3 "$INPUTS/nginx_requests.py" training 1 90000 16 2000
    /usr/bin/python3 "$INPUTS/nginx_requests.py" held-out 2 120000 48 4000
    /usr/bin/python3 "$INPUTS/nginx_requests.py" timed 2 30000 48 4000
    ;;
run)
    cat >nginx.conf <<END
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off; log_not_found off; keepalive_requests 1000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    types { text/html html; }
    server {
        listen 127.0.0.1:$PORT; root $2.site;
        gzip on; autoindex on; autoindex_format json; open_file_cache max=200;
        location /pages/ { ssi on; }
        location /echo { return 200 "\$args \$http_cookie"; }
    }
}
END
    shift 2
    exec "$@" /usr/sbin/nginx -p "$PWD" -c nginx.conf -e stderr
    ;;
client) exec timeout 120 /usr/bin/python3 -S "$INPUTS/send.py" "$PORT" "$2".requests/* ;;
esac
