"""Writes each connection's requests, on keys of its own, to a file in NAME.requests.

Usage: memcached_requests.py NAME SEED REQUESTS CONNECTIONS MEAN_VALUE_BYTES
"""
import os, random, sys

name, (seed, requests, connections, mean) = sys.argv[1], map(int, sys.argv[2:])
random.seed(seed)


def request(connection):
    def key():
        return f'connection:{connection}:object:{random.randrange(requests // connections)}'

    kind = random.choices(['set', 'append', 'get', 'delete', 'many'], [450, 50, 448, 50, 2])[0]
    if kind in ('set', 'append'):
        size = int(random.expovariate(1 / mean))
        return f'{kind} {key()} 0 0 {size}\r\n{"v" * size}\r\n'
    if kind == 'many':
        return f'get {" ".join(key() for _ in range(random.randint(10, 2000)))}\r\n'
    return f'{kind} {key()}\r\n'


os.makedirs(f'{name}.requests', exist_ok=True)
for connection in range(connections):
    with open(f'{name}.requests/{connection}', 'w') as file:
        file.writelines(request(connection) for _ in range(requests // connections))
        file.write('quit\r\n')
