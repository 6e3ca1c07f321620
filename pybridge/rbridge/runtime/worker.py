"""The child process that runs R. It may run under another Python, so it needs only rpy2.

Requests and replies are lines of JSON. Values and names reach R as data, never as source.
"""

import base64
import json
import math
import os
import queue
import threading
from array import array
from typing import Any


def listen(requests: "queue.Queue[bytes]", channel: int) -> None:
    """The pipe closes when the parent ends, however it ends; R may be busy, so leave at once."""
    for line in os.fdopen(channel, "rb"):
        requests.put(line)
    os._exit(0)


def to_r(value: Any, ro: Any) -> Any:
    ((kind, content),) = value.items()
    if kind == "doubles":
        numbers = ro.FloatVector(array("d", base64.b64decode(content)))
        return ro.r("function(x) replace(x, is.nan(x), NA)")(numbers)
    if kind == "strings":
        return ro.StrVector([ro.NA_Character if word is None else word for word in content])
    items = ro.ListVector([(name, to_r(item, ro)) for name, item in content])
    return ro.baseenv["list2DF"](items) if kind == "frame" else items


def from_r(value: Any, ro: Any) -> Any:
    if isinstance(value, ro.ListVector):
        items = [from_r(item, ro) for item in value]
        return items if value.names is ro.NULL else dict(zip(value.names, items, strict=True))
    if isinstance(value, ro.StrVector):
        return [None if word is ro.NA_Character else word for word in value]
    return [None if math.isnan(number) else number for number in ro.baseenv["as.double"](value)]


def main() -> None:
    # Keep the pipes to ourselves: whatever R prints goes to stderr.
    replies = os.fdopen(os.dup(1), "w")
    channel = os.dup(0)
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    requests: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=listen, args=(requests, channel), daemon=True).start()

    import rpy2.robjects as ro

    while True:
        request = json.loads(requests.get())
        try:
            scope = ro.baseenv["new.env"](parent=ro.globalenv)
            for path in request["scripts"]:
                ro.baseenv["sys.source"](path, envir=scope)
            arguments = {name: to_r(value, ro) for name, value in request["arguments"].items()}
            reply = {"value": from_r(scope[request["function"]](**arguments), ro)}
        except Exception as error:
            reply = {"error": " ".join(str(error).split())[-400:]}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
