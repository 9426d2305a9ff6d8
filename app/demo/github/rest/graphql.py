"""The two things that only GraphQL tells: an installation token's login, and when an issue's body was edited."""

from starlette.responses import JSONResponse, Response

from app.demo.github import auth
from app.demo.github.payloads import moment
from app.demo.github.rest.call import RestCall, found, route

_VIEWER = "{viewer{login}}"
_LAST_EDIT = (
    "($owner:String!,$name:String!,$number:Int!)"
    "{repository(owner:$owner,name:$name){issue(number:$number){lastEditedAt}}}"
)


def _ask(call: RestCall) -> Response:
    grant, query = call.grant, "".join(call.body.get("query", "").split()).removeprefix("query")
    if query == _VIEWER:
        return JSONResponse({"data": {"viewer": {"login": grant.login}}})
    if query == _LAST_EDIT:
        variables = call.body["variables"]
        repository = call.state.repository("{owner}/{name}".format(**variables))
        auth.require_access(grant, repository, "read", "issues")
        issue = found(repository.issues.get(variables["number"]))
        return JSONResponse({"data": {"repository": {"issue": {"lastEditedAt": moment(issue.edited_at)}}}})
    return JSONResponse({"errors": [{"message": "The stand-in does not know this query."}]})


ROUTE = route("POST", "/api/graphql", _ask)
