"""Serves simulated judges whose ratings depend on the text, with noise. The argument N fails every Nth call."""

import json
import random
import sys
import threading
from zlib import crc32

from earmark.dispatcher.simulator import Fault, Marketplace, Model, Question, every

noise = random.Random(0)


def rate(question: Question) -> str:
    if question.model == "critic":
        return json.dumps({"verdict": "revise", "findings": [{"blocking": True, "text": "A simulated finding."}] * 3})
    quality = crc32(question.text.encode())
    clarity, accuracy, style = (2 + (quality >> shift) % 5 + noise.randrange(-1, 2) for shift in (0, 8, 16))
    return f'{{"clarity": {clarity}, "accuracy": {accuracy}, "style": {style}}}'


period = int(sys.argv[1])
faults = every(period, Fault.BILLED_504) if period else None
with Marketplace({}, judge=rate, any_model=Model("0", "12"), faults=faults, keep_records=False) as market:
    print(market.url("openai"), flush=True)
    threading.Event().wait()
