format: jb-book
root: book/index
parts:
  - caption: The problem
    chapters:
      - file: notebooks/forgetting
      - file: notebooks/examples
      - file: notebooks/deleted
      - file: notebooks/audit_examples
      - file: notebooks/guarantees
      - file: book/pages/which_method
  - caption: Forgetting a student
    chapters:
      - file: notebooks/cognitive_diagnosis
      - file: notebooks/fisher
      - file: notebooks/hif
      - file: book/pages/dials
      - file: notebooks/mia
      - file: notebooks/comparison
      - file: notebooks/audit_student
      - file: notebooks/by_design
  - caption: Forgetting a class
    chapters:
      - file: notebooks/clue
      - file: notebooks/edge
      - file: notebooks/audit_class
  - caption: Forgetting a fact
    chapters:
      - file: notebooks/language
  - caption: Use it
    chapters:
      - file: notebooks/your_data
      - file: book/pages/own_method
      - file: book/pages/field
  - caption: Teach
    chapters:
      - file: book/teach/guide
      - file: book/teach/slides
      - file: book/teach/handouts
      - file: book/teach/assignments
      - file: book/teach/assignment-deliveries
      - file: book/teach/assignment-students
      - file: book/teach/assignment-classes
      - file: book/teach/assignment-facts
      - file: book/teach/room
  - caption: Reference
    chapters:
      - file: book/reference/install
      - file: book/reference/rerunning
      - file: book/reference/register
      - file: book/reference/command
      - file: book/reference/data
      - file: book/reference/formats
      - file: book/reference/your-model
      - file: book/reference/api
      - file: book/reference/reading
      - file: book/reference/developing
  - caption: Results
    chapters:
      - file: book/pages/findings
      - file: book/reference/results-examples
      - file: book/reference/results
      - file: book/reference/results-clue
      - file: book/reference/results-edge
      - file: book/reference/results-audit
      - file: book/reference/results-language
      - file: book/reference/departures
  - caption: Look it up
    chapters:
      - file: book/reference/glossary
      - file: book/reference/notation
      - file: book/reference/bibliography
