const STATUS_BY_NAME = {
  CodeStorageExceededException: 400,
  InvalidParameterValueException: 400,
  UnrecognizedClientException: 403,
  ResourceNotFoundException: 404,
  UnknownOperationException: 404,
  ResourceConflictException: 409,
  RequestEntityTooLargeException: 413,
  TooManyRequestsException: 429,
  ServiceException: 500,
} as const;

/** A refusal under the name and status that AWS gives it. */
export class ApiError extends Error {
  override readonly name: keyof typeof STATUS_BY_NAME;

  constructor(name: keyof typeof STATUS_BY_NAME, message: string) {
    super(message);
    this.name = name;
  }

  toResponse(): Response {
    const init = { status: STATUS_BY_NAME[this.name], headers: { "x-amzn-errortype": this.name } };
    return Response.json({ message: this.message }, init);
  }
}
