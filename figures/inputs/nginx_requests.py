"""Writes a site to NAME.site, and each connection's requests to a file in NAME.requests.

Usage: nginx_requests.py NAME SEED REQUESTS CONNECTIONS LARGEST_FILE
"""
import pathlib, random, sys

FILES, PAGES = 300, 30
name, (seed, requests, connections, largest) = sys.argv[1], map(int, sys.argv[2:])
random.seed(seed)


def write(path, content):
    path = pathlib.Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


def text(longest):
    return ''.join(random.choices('abcdefgh', k=random.randint(1, longest)))


def any_file():
    return f'/files/{random.randrange(FILES)}.html'


def request():
    path = random.choices(
        [any_file(), f'/pages/{random.randrange(PAGES)}.html', f'/echo?{text(100)}', f'/{text(20)}', '/pages/'],
        [60, 10, 24, 5, 1])[0]
    cookie = text(3000 if random.random() < 0.05 else 100)
    encoding = 'gzip' if path.startswith('/files') and random.random() < 0.05 else 'identity'
    return f'GET {path} HTTP/1.1\r\nHost: localhost\r\nCookie: {cookie}\r\nAccept-Encoding: {encoding}\r\n\r\n'


for index in range(FILES):
    write(f'{name}.site/files/{index}.html', text(largest))
for index in range(PAGES):
    parts = (f'{text(200)}<!--# include virtual="{any_file()}" wait="yes" -->' for _ in range(random.randint(1, 3)))
    write(f'{name}.site/pages/{index}.html', ''.join(parts))
for index in range(connections):
    last = 'GET /echo HTTP/1.0\r\n\r\n'
    write(f'{name}.requests/{index}', ''.join(request() for _ in range(requests // connections)) + last)
