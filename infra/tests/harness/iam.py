"""What a call to AWS needs, and whether a role allows it."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from harness import ACCOUNT, REGION

SERVICES = {"DynamoDB_20120810": "dynamodb", "AmazonSQS": "sqs", "secretsmanager": "secretsmanager"}
INNER_ACTIONS = {
    "Put": "PutItem",
    "Update": "UpdateItem",
    "Delete": "DeleteItem",
    "Get": "GetItem",
    "ConditionCheck": "ConditionCheckItem",
}


class Permission(NamedTuple):
    action: str
    resource: str


def table_arn(name, index=None):
    return f"arn:aws:dynamodb:{REGION}:{ACCOUNT}:table/{name}" + (f"/index/{index}" if index else "")


def needed_for(target, body):
    """The permissions for a request with this `X-Amz-Target`. One that is not understood needs `*`."""
    prefix, _, operation = target.partition(".")
    service = SERVICES.get(prefix, prefix)
    action = f"{service}:{operation}"
    match service, body:
        case "dynamodb", {"TransactItems": items}:
            return {
                Permission(f"dynamodb:{INNER_ACTIONS[kind]}", table_arn(inner["TableName"]))
                for item in items
                for kind, inner in item.items()
            }
        case "dynamodb", {"RequestItems": tables}:
            return {Permission(action, table_arn(table)) for table in tables}
        case "dynamodb", {"TableName": table}:
            return {Permission(action, table_arn(table, body.get("IndexName")))}
        case "sqs", {"QueueUrl": url}:
            return {Permission(action, f"arn:aws:sqs:{REGION}:{ACCOUNT}:{url.rpartition('/')[2]}")}
        case "secretsmanager", {"SecretId": arn}:
            return {Permission(action, arn)}
    return {Permission(action, "*")}


def policies_of(template, function):
    """The statements of a function's role, by policy."""
    role = template.properties(template.functions()[function]["Role"].removesuffix(".Arn"))
    if "Policies" in role:
        raise NotImplementedError("inline policies")
    return {name: template.properties(name)["PolicyDocument"]["Statement"] for name in role["ManagedPolicyArns"]}


def allows(policies, permission):
    return any(grants(statement, permission) for statements in policies.values() for statement in statements)


def grants(statement, permission):
    # Passing over a denial or a condition would allow too much.
    if statement.keys() != {"Effect", "Action", "Resource"} or statement["Effect"] != "Allow":
        raise NotImplementedError(statement)
    return matches(permission.action, statement["Action"]) and matches(permission.resource, statement["Resource"])


def matches(name, patterns):
    return any(fnmatchcase(name, pattern) for pattern in as_list(patterns))


def as_list(value):
    return value if isinstance(value, list) else [value]
