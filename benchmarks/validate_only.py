"""Checks that each line under a folder is JSON, on all cores, and counts nothing: the limit for a checking reader."""

import os
import sys

import msgspec

files = [os.path.join(folder, name) for folder, _, names in os.walk(sys.argv[1]) for name in names]
piece_bytes, cores = 2**23, os.cpu_count() or 1
pieces = [(path, start) for path in files for start in range(0, os.path.getsize(path), piece_bytes)]
core = next((number for number in range(1, cores) if os.fork() == 0), 0)
validate, lines = msgspec.json.Decoder(msgspec.Raw).decode, 0
for path, position in pieces[core::cores]:
    with open(path, "rb", buffering=2**17) as stream:
        end = position + piece_bytes
        if position:
            stream.seek(position - 1)
            position += len(stream.readline()) - 1
        for line in stream:
            if position >= end:
                break
            position += len(line)
            lines += 1
            try:
                validate(line)
            except msgspec.DecodeError:
                continue
if core == 0:
    for _ in range(1, cores):
        os.wait()
    print(lines, "lines in the first process")
