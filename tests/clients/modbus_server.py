"""A Modbus TCP device on the given port, as unit 7. It prints each request that it answers."""

import asyncio
import sys

from pymodbus.pdu import ModbusPdu
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice


def trace(sending: bool, pdu: ModbusPdu) -> ModbusPdu:
    if not sending:
        print(f"function {pdu.function_code} address {pdu.address} count {pdu.count}", flush=True)
    return pdu


async def main(port: int) -> None:
    coils = [SimData(0, values=[False, True] + [False] * 14, datatype=DataType.BITS)]
    discrete = [SimData(0, values=[True] + [False] * 15, datatype=DataType.BITS)]
    holding = [
        SimData(100, values=2301, datatype=DataType.UINT16),
        SimData(101, values=14.2, datatype=DataType.FLOAT32),
        SimData(103, values=2**64 - 1, datatype=DataType.UINT64),
        SimData(107, values=[0x0002, 0x0001], datatype=DataType.REGISTERS),
    ]
    inputs = [SimData(0, values=-40, datatype=DataType.INT16)]
    device = SimDevice(7, simdata=(coils, discrete, holding, inputs))
    await ModbusTcpServer(device, address=("127.0.0.1", port), trace_pdu=trace).serve_forever()


asyncio.run(main(int(sys.argv[1])))
