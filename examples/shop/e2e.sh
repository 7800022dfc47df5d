# The shop's end-to-end test: BASE=http://127.0.0.1:8000 SHOP_PASSWORD=… sh e2e.sh
set -e
call() { curl -fsS --noproxy '*' -H "Authorization: Bearer $token" "$BASE$1" ${2:+--json "$2"}; }
token=$(call /login '{"name": "alice", "password": "'"$SHOP_PASSWORD"'"}' | cut -d '"' -f 4)
order=$(call /orders '{"item": "Green tea, loose"}' | tr -dc 0-9)
call "/orders/$order"
call /orders
