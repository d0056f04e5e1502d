version: v2
plugins:
  - local: protoc-gen-es
    out: services/dapr/grpc/generated
    opt: target=ts
