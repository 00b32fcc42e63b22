format: jb-book
root: book/index
parts:
  - caption: Start
    chapters:
      - file: notebooks/forgetting
  - caption: Forgetting a student
    chapters:
      - file: notebooks/cognitive_diagnosis
      - file: notebooks/fisher
      - file: notebooks/hif
      - file: book/pages/dials
      - file: notebooks/mia
      - file: notebooks/comparison
  - caption: Forgetting a class
    chapters:
      - file: notebooks/clue
      - file: notebooks/edge
  - caption: Did it forget?
    chapters:
      - file: notebooks/audit_student
      - file: notebooks/by_design
      - file: notebooks/audit_class
  - caption: Use it
    chapters:
      - file: notebooks/your_data
      - file: book/pages/own_method
      - file: book/pages/field
  - caption: Teach
    chapters:
      - file: book/teach/guide
      - file: book/teach/handouts
      - file: book/teach/assignments
      - file: book/teach/assignment-students
      - file: book/teach/assignment-classes
      - file: book/teach/room
  - caption: Reference
    chapters:
      - file: book/reference/install
      - file: book/reference/rerunning
      - file: book/reference/register
      - file: book/reference/command
      - file: book/reference/data
      - file: book/reference/formats
      - file: book/reference/api
      - file: book/reference/reading
      - file: book/reference/developing
  - caption: Results
    chapters:
      - file: book/reference/results
      - file: book/reference/results-clue
      - file: book/reference/results-edge
      - file: book/reference/results-audit
      - file: book/reference/departures
  - caption: Look it up
    chapters:
      - file: book/reference/glossary
      - file: book/reference/notation
      - file: book/reference/bibliography
