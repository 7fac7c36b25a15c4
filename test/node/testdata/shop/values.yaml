# The test sets image.
greeting: hello
debug: true
port: 80
