// The API's reference, from the service's own OpenAPI document.

import { request } from "./api.js";
import { h } from "./elements.js";

const refName = (schema) => schema.$ref.split("/").pop();

function typeOf(schema) {
  if (schema.$ref) return refName(schema);
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(" or ");
  if (schema.enum) return schema.enum.join(", ");
  return schema.type === "array" ? `[${typeOf(schema.items)}]` : schema.type;
}

function terms(title, entries) {
  const term = ([name, schema, description]) => [
    h("dt", h("code", name)),
    h("dd", h("span.faint", typeOf(schema), schema.default ? `, ${schema.default} by default` : ""), h("br"), description),
  ];
  return entries.length ? [h("h3", title), h("dl", entries.flatMap(term))] : [];
}

const fields = ({ properties }) =>
  Object.entries(properties).map(([name, schema]) => [name, schema, schema.description]);

function operation(method, path, { description, parameters = [], requestBody, responses }, schemas) {
  const answer = responses[200]?.content["application/json"]?.schema;
  return h("details.card",
    h("summary", h("code", h("strong", method.toUpperCase()), ` ${path}`), h("p.faint", description)),
    requestBody && [h("h3", "Body"), h("p", requestBody.description)],
    terms("Parameters", parameters.map((each) => [each.name, each.schema, each.description])),
    answer ? terms("Answer", fields(schemas[refName(answer)])) : h("h3", Object.keys(responses[200]?.content ?? { "No answer": 0 })),
  );
}

export async function reference() {
  const { paths, components: { schemas } } = await (await request("GET", "openapi.json")).json();
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, each]) => operation(method, path, each, schemas)),
  );
  const shapes = Object.entries(schemas).flatMap(([name, schema]) => terms(name, fields(schema)));
  return h("div.stack",
    h("h1", "The HTTP API"),
    h("p.card", h("code", `curl --data-binary @photo.jpg ${new URL("api/match", location)}`)),
    h("p", "For other tools: ", h("a", { href: "openapi.json" }, "openapi.json")),
    operations,
    h("details.card", h("summary", "Every shape of JSON"), shapes),
  );
}
