"""The bare SDK loop on aiohttp and uvloop, which earmark uses too."""

import openai
import uvloop

from benchmarks.contestants.job import compete
from benchmarks.contestants.with_openai import work

compete(lambda job: uvloop.run(work(job, http_client=openai.DefaultAioHttpClient())))
