# `make examples` puts this image into build/examples/images.tar.
image: example.test/hello:1
host: hello.test
replicas: 2
