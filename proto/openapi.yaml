openapi: 3.1.0
info:
  title: rowpipe
  version: "1"
  description: >-
    Runs a chain of operations on every row of an array. Any other path is answered with 404, and any other method
    with 405 and Allow, each with an Error. Every GET also takes HEAD.
servers:
  - url: http://127.0.0.1:7412
security:
  - {}
  - token: []

paths:
  /v1/run:
    post:
      operationId: run
      summary: Run a chain on an array
      description: A job changes nothing, so it is safe to send again. Unknown or repeated parameters are refused.
      parameters:
        - name: chain
          in: query
          required: true
          description: >-
            The chain, percent-encoded. A bare + is a space, unless the chain spells its spaces %20.
            %2B is always a plus.
          schema: {type: string}
          example: dc | rfft | abs
        - name: axis
          in: query
          description: >-
            The axis that rows lie along, as in NumPy, or for planes two, down and across, as in 1,2. A chain that
            needs planes takes -1 to mean the last two.
          explode: false
          schema:
            default: -1
            oneOf:
              - {type: integer}
              - {type: array, items: {type: integer}, minItems: 2, maxItems: 2}
        - name: precision
          in: query
          description: By default it follows the input's type.
          schema: {type: string, enum: [f32, f64]}
      requestBody:
        required: true
        description: A body of any type but multipart/form-data is read as a .npy file.
        content:
          application/x-npy:
            schema: {$ref: "#/components/schemas/Npy"}
          multipart/form-data:
            schema:
              type: object
              description: The input, and each operand under the name that follows its @ in the chain. Any order will do.
              required: [input]
              maxProperties: 17
              properties:
                input: {$ref: "#/components/schemas/Npy"}
              additionalProperties: {$ref: "#/components/schemas/Npy"}
      responses:
        "200":
          description: The result, little-endian.
          headers:
            Rowpipe-Columns:
              description: The columns' names, if they have any, with a comma and a space between them.
              schema: {type: string}
            Rowpipe-Start:
              description: If the columns have no names, column j lies at start + j * step.
              schema: {type: number}
            Rowpipe-Step:
              description: Comes with Rowpipe-Start.
              schema: {type: number}
            Rowpipe-Down-Start:
              description: If the result has planes, row i of each lies at down-start + i * down-step.
              schema: {type: number}
            Rowpipe-Down-Step:
              description: Comes with Rowpipe-Down-Start.
              schema: {type: number}
            Rowpipe-Slice-Step:
              description: If the result's items are a volume's slices, the distance between them.
              schema: {type: number}
            Rowpipe-Note:
              description: A line that begins with "note:", for each way in which the job is probably a mistake.
              schema: {type: string}
            Rowpipe-Device:
              description: What ran the job.
              required: true
              schema: {type: string}
            Server-Timing:
              description: >-
                In milliseconds: total, from the job's opening to its end, then queue, upload, compute and download,
                each summed over chunks that overlap.
              required: true
              schema: {type: string, pattern: '^total;dur=[0-9.]+(, [a-z]+;dur=[0-9.]+){4}$'}
          content:
            application/x-npy:
              schema: {$ref: "#/components/schemas/Npy"}
        "400":
          description: A bad parameter, chain, array or form.
          content: &error
            application/json:
              schema: {$ref: "#/components/schemas/Error"}
        "401": &unauthorized
          description: The token is missing or wrong.
          headers:
            WWW-Authenticate:
              required: true
              schema: {const: Bearer}
          content: *error
        "403": &forbidden
          description: It came from another origin's page, or by a host name to a daemon that has no tokens.
          content: *error
        "413":
          description: The body, the result or the job is past a limit, which the message names.
          content: *error
        "415":
          description: The body has a Content-Encoding.
          content: *error
        "500":
          description: The device or the system failed.
          content: *error
        "503":
          description: The daemon is busy, starting, stopping or restarting.
          headers: &retry
            Retry-After:
              description: Seconds.
              required: true
              schema: {type: integer}
          content: *error

  /v1/ops:
    get:
      operationId: ops
      summary: List the operations and the presets
      responses:
        "200":
          description: All that a chain may name.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Catalogue"}
        "401": *unauthorized
        "403": *forbidden
        "503":
          description: The daemon is starting.
          headers: *retry
          content: *error

  /healthz:
    get:
      operationId: health
      summary: Whether the process lives
      security: []
      responses:
        "200":
          description: It does.
          content: &text
            text/plain:
              schema: {type: string}

  /readyz:
    get:
      operationId: readiness
      summary: Whether the daemon takes jobs and its device works
      security: []
      responses:
        "200":
          description: It is ready.
          content: *text
        "503":
          description: Why it is not.
          headers: *retry
          content: *text

  /metrics:
    get:
      operationId: metrics
      summary: Counters and gauges
      responses:
        "200":
          description: In Prometheus's text format.
          content: *text
        "401": *unauthorized

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: A line of access.token_file. It is needed wherever the daemon has that file.
  schemas:
    Npy:
      description: A NumPy .npy file of booleans or numbers, in either order and either byte order.
      type: string
      format: binary
      contentMediaType: application/x-npy
    Error:
      type: object
      required: [code, message, retry]
      additionalProperties: false
      properties:
        code: {type: string, enum: [invalid, limit, busy, unavailable, cancelled, failed, denied]}
        message: {type: string, description: 'The cause. Bytes outside printable ASCII are written as \xNN.'}
        retry: {type: boolean, description: The same request may succeed later.}
    Catalogue:
      type: object
      required: [operations, presets]
      additionalProperties: false
      properties:
        operations:
          type: array
          items:
            type: object
            required: [name, usage, takes, summary, help]
            additionalProperties: false
            properties:
              name: {type: string}
              usage: {type: string, examples: ["rfft [n=N]"]}
              takes: {type: string, examples: [real rows]}
              summary: {type: string}
              help: {type: string}
        presets:
          type: array
          items:
            type: object
            required: [name, chain]
            additionalProperties: false
            properties:
              name: {type: string}
              chain: {type: string}
