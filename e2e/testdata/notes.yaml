name: notes
tools:
  - name: read_note
    description: Read one note.
    route: GET /notes/{id}
    input: &note
      type: object
      required: [id]
      properties:
        id: {type: string}
        text: {type: string}
  - name: save_note
    description: Save one note.
    route: PUT /notes/{id}
    input: *note
    timeout: 1s
  - name: slow_note
    description: Read one note from the archive.
    route: GET /archive/{id}
    input: *note
    timeout: 1s
