"""Small traces as CSV text, and a way to compare what is read from them."""

from dataclasses import fields, is_dataclass

import numpy as np

PLACEMENT = {
    "nodes": """name,zone,cpu,memory,pods
a,east,4,17179869184,110
b,west,7.5,34359738368,110
""",
    "pods": """name,namespace,kind,workload,created,ended,cpu_request,memory_request,cpu_limit,memory_limit
web-1,shop,Deployment,web,0,900,0.5,2147483648,2,0
sum-1,data,Job,sum,300,900,1.25,536870912,0,1073741824
""",
    "usage": """pod,time,cpu,memory
web-1,0,0.25,1073741824
web-1,300,1.125,1073741824
sum-1,300,2,268435456
web-1,600,0.75,1610612736
sum-1,600,0.1,268435456
""",
}
QUOTA = {
    "capacity": "time,resource,capacity\n0,cpu,40\n1800,cpu,60.5\n",
    "tenants": """time,tenant,resource,asked,demand
0,red,cpu,20,10.5
900,red,cpu,20,12
900,blue,cpu,8,2.25
1800,red,cpu,30,25
""",
}


def write_tables(folder, tables, **changed):
    folder.mkdir(exist_ok=True)
    for name, text in (tables | changed).items():
        (folder / f"{name}.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def content(value, leave_out=("origin", "provenance")):
    if is_dataclass(value):
        return {f.name: content(getattr(value, f.name)) for f in fields(value) if f.name not in leave_out}
    return value.tolist() if isinstance(value, np.ndarray) else value
