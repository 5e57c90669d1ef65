"""Sends each file over a loopback connection of its own, all at once, and prints a digest of the answers.

A file's last request must have the server close the connection. Usage: send.py PORT FILE...
"""
import re, selectors, socket, sys, zlib

selector, answers = selectors.DefaultSelector(), []
for name in sys.argv[2:]:
    link = socket.create_connection(('127.0.0.1', int(sys.argv[1])))
    link.setblocking(False)
    answers.append([])
    unsent = memoryview(open(name, 'rb').read())
    selector.register(link, selectors.EVENT_READ | selectors.EVENT_WRITE, (unsent, answers[-1]))

while selector.get_map():
    for key, events in selector.select():
        link, (unsent, answer) = key.fileobj, key.data
        if events & selectors.EVENT_WRITE:
            unsent = unsent[link.send(unsent[:1 << 16]):]
            selector.modify(link, key.events if unsent else selectors.EVENT_READ, (unsent, answer))
        if events & selectors.EVENT_READ:
            answer.append(link.recv(1 << 16))
            if not answer[-1]:
                selector.unregister(link)
                link.close()

for answer in answers:
    timeless = re.sub(rb'\nDate: .*', b'', b''.join(answer))
    print(len(timeless), zlib.crc32(timeless))
