openapi: 3.1.0
info: {title: Staff, version: "1"}
paths:
  /employees:
    get:
      operationId: listEmployees
      summary: List employees.
      parameters:
        - {name: team, in: query, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1}}
      responses: {"200": {description: The employees.}}
  /employees/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: integer}}
    get:
      operationId: getEmployee
      summary: Get one employee.
      responses: {"200": {description: The employee.}}
    delete:
      operationId: deleteEmployee
      summary: Delete an employee's record.
      responses: {"200": {description: The record that was deleted.}}
