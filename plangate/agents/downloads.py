"""The one answer of the API that is too large to hold in memory."""

from typing import IO

import httpx2

from plangate.agents.client import Client, plan_path
from plangate.common.errors import Refusal


class EvidenceClient(Client):
    async def save_evidence(self, plan_id: str, file: IO[bytes]) -> None:
        path = plan_path(plan_id, "/evidence")
        try:
            async with self._http.stream("GET", f"/api{path}") as response:
                if response.is_success and response.headers.get("Content-Type") == "application/jsonl":
                    async for chunk in response.aiter_bytes():
                        file.write(chunk)
                    return
            # It was no pack. Asking in the usual way raises the refusal.
            await self.get(path)
        except httpx2.RequestError as error:
            message = f"The pack did not arrive whole: {str(error) or type(error).__name__}."
        else:
            message = "The answer was no evidence pack."
        raise Refusal("unavailable", message, "Check PLANGATE_URL, and that `plangate serve` is running.")
