"""Usage: work.py ROUNDS. A mix of ordinary Python: parsing, objects, strings and sorting."""

import ast
import collections
import inspect
import re
import sys

source = inspect.getsource(collections)
for _ in range(int(sys.argv[1])):
    words = collections.Counter(re.findall(r"\w+", ast.unparse(ast.parse(source))))
    print(sorted(words.items(), key=lambda item: (-item[1], item[0]))[0])
