// Reduces JSON schemas and TypeScript types to one form: a line for each field and type, such as `.cycle.end: string`.
import ts from "typescript";

export function schemaLines(schema, document, path = "") {
  const lines = (inner, step = "") => schemaLines(inner, document, path + step);
  if (schema.$ref) return lines(document.components.schemas[schema.$ref.split("/").at(-1)]);
  const parts = schema.oneOf ?? schema.allOf;
  if (parts) return parts.flatMap((part) => lines(part));
  return [schema.type].flat().flatMap((type) => {
    if (type === "array") return lines(schema.items, "[]");
    if (type !== "object") return `${path}: ${type === "integer" ? "number" : type}`;
    if (schema.properties)
      return Object.entries(schema.properties).flatMap(([name, field]) => lines(field, `.${name}`));
    return [`${path}: map`, ...(schema.additionalProperties ? lines(schema.additionalProperties, ".*") : [])];
  });
}

export function typeLines(type, checker, path = "") {
  const lines = (inner, step = "") => typeLines(inner, checker, path + step);
  if (type.isUnion()) return type.types.flatMap((part) => lines(part));
  // The document calls a field nullable also when it is only ever left out.
  if (type.flags & (ts.TypeFlags.Null | ts.TypeFlags.Undefined)) return [`${path}: null`];
  if (type.flags & ts.TypeFlags.StringLike || type.symbol?.name === "Date") return [`${path}: string`];
  if (type.flags & ts.TypeFlags.NumberLike) return [`${path}: number`];
  if (type.flags & ts.TypeFlags.BooleanLike) return [`${path}: boolean`];
  if (checker.isArrayType(type)) return lines(type.getNumberIndexType(), "[]");
  if (type.getStringIndexType()) return [`${path}: map`, ...lines(type.getStringIndexType(), ".*")];
  return type.getProperties().flatMap((field) => lines(checker.getTypeOfSymbol(field), `.${field.name}`));
}
