"""Parses a slice of the standard library and keeps the trees: many small, linked objects.

Usage: parse.py FIRST STEP
"""
import ast, glob, os, sys

files = sorted(glob.glob(os.path.dirname(os.__file__) + '/*.py'))[int(sys.argv[1])::int(sys.argv[2])]
trees = [ast.parse(open(name, 'rb').read()) for name in files]
print(sum(1 for tree in trees for _ in ast.walk(tree)))
