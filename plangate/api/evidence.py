"""A plan's evidence pack."""

from django.http import StreamingHttpResponse
from ninja import Router

from plangate.api.wire import Request
from plangate.audit.evidence.export import download
from plangate.audit.evidence.pack import MEDIA_TYPE

router = Router(tags=["evidence"])

_ANSWER = {"responses": {200: {"description": "The pack", "content": {MEDIA_TYPE: {"schema": {"type": "string"}}}}}}


@router.get("/plans/{plan_id}/evidence", openapi_extra=_ANSWER)
def export_evidence(request: Request, plan_id: str) -> StreamingHttpResponse:
    """For auditors: the plan's whole history as signed JSON Lines, which `plangate verify` checks offline."""
    return download(request.auth, plan_id)
