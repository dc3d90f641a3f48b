AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Tallyhold, a billing inbox, usage gate and meter on one ledger

Parameters:
  Architecture:
    Description: Give sam build and sam deploy the same value
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
  AlarmEmail:
    Description: Subscribed to the alarm topic, if set
    Type: String
    Default: ""
    AllowedPattern: ^([^@\s]+@[^@\s]+)?$
  ApiRateLimit:
    Description: Requests a second, per API Gateway route. At most the account's quota, 2,500 in some regions
    Type: Number
    Default: 1000
    MinValue: 1
  ApiBurstLimit:
    Description: Requests in a burst, per API Gateway route. At most the account's quota, 1,250 in some regions
    Type: Number
    Default: 1250
    MinValue: 1
  ApplyConcurrency:
    Description: Batches of events applied at once. The default leaves room in a concurrency quota of 10
    Type: Number
    Default: 2
    MinValue: 2
    MaxValue: 1000
  OutboxConcurrency:
    Description: Batches of notices and top-ups worked on at once
    Type: Number
    Default: 2
    MinValue: 2
    MaxValue: 1000
  NightlySchedule:
    Description: When the reconciler starts its pass over all accounts, in UTC
    Type: String
    Default: cron(15 3 * * ? *)
  Schedules:
    Description: DISABLED stops the sweeper, the reporter and the reconciler
    Type: String
    Default: ENABLED
    AllowedValues: [ENABLED, DISABLED]
  LogLevel:
    Type: String
    Default: info
    AllowedValues: [error, warn, info, debug]
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 3653]
  RestoredTable:
    Description: The name of a table restored from a backup, to use in place of the stack's own
    Type: String
    Default: ""
    AllowedPattern: ^([A-Za-z0-9_.-]{3,255})?$
  PermissionsBoundaryArn:
    Description: A managed policy that bounds every role of the stack, if set
    Type: String
    Default: ""
    AllowedPattern: ^(arn:aws[a-z-]*:iam::(\d{12}|aws):policy/\S+)?$
    ConstraintDescription: must be the ARN of a managed policy
  KmsKeyArn:
    Description: Your own key for the table and the secrets, if set
    Type: String
    Default: ""
    AllowedPattern: ^(arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[A-Za-z0-9-]+)?$
    ConstraintDescription: must be the ARN of a key, and not an id or an alias
  WarmReadUnits:
    Description: Reads a second that the table and each index are ready for, if set. It is charged once, and cannot be lowered
    Type: String
    Default: ""
    AllowedPattern: ^(1[2-9]\d{3}|[2-9]\d{4}|[1-9]\d{5,7})?$
    ConstraintDescription: must be a whole number from 12000, which a new table has
  WarmWriteUnits:
    Description: The same for writes
    Type: String
    Default: ""
    AllowedPattern: ^([4-9]\d{3}|[1-9]\d{4,7})?$
    ConstraintDescription: must be a whole number from 4000, which a new table has

Conditions:
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  IsRestored: !Not [!Equals [!Ref RestoredTable, ""]]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]
  HasKmsKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasWarmReads: !Not [!Equals [!Ref WarmReadUnits, ""]]
  HasWarmWrites: !Not [!Equals [!Ref WarmWriteUnits, ""]]

# No function reserves concurrency: an account with a quota of 10 has none to reserve.
Globals:
  Function:
    # The workspace's root, so that all eight builds share one set of compiled dependencies.
    CodeUri: ..
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    MemorySize: 256
    LoggingConfig:
      LogGroup: !Ref FunctionLogs
    Environment:
      Variables:
        TALLYHOLD_TABLE: !If [IsRestored, !Ref RestoredTable, !Ref Table]
        TALLYHOLD_SECRET_ID: !Ref Secret
        TALLYHOLD_OUTBOX_URL: !Ref OutboxQueue
        TALLYHOLD_STACK: !Ref AWS::StackName
        TALLYHOLD_LOG: !Ref LogLevel

Resources:
  # ---- State

  Table:
    Type: AWS::DynamoDB::Table
    # Not RetainExceptOnCreate: deletion protection would refuse the rollback's delete, and the rollback would fail.
    # The table has no name, so one that a failed first deploy leaves is not in the way of the next.
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      DeletionProtectionEnabled: true
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      SSESpecification: !If
        - HasKmsKey
        - {SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKeyArn}
        - !Ref AWS::NoValue
      WarmThroughput: !If
        - HasWarmWrites
        - ReadUnitsPerSecond: !If [HasWarmReads, !Ref WarmReadUnits, !Ref AWS::NoValue]
          WriteUnitsPerSecond: !Ref WarmWriteUnits
        - !If [HasWarmReads, {ReadUnitsPerSecond: !Ref WarmReadUnits}, !Ref AWS::NoValue]
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: work_pk, AttributeType: S}
        - {AttributeName: due, AttributeType: "N"}
        - {AttributeName: list_pk, AttributeType: S}
        - {AttributeName: list_sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: work
          Projection: {ProjectionType: KEYS_ONLY}
          KeySchema:
            - {AttributeName: work_pk, KeyType: HASH}
            - {AttributeName: due, KeyType: RANGE}
          WarmThroughput: !If
            - HasWarmWrites
            - ReadUnitsPerSecond: !If [HasWarmReads, !Ref WarmReadUnits, !Ref AWS::NoValue]
              WriteUnitsPerSecond: !Ref WarmWriteUnits
            - !If [HasWarmReads, {ReadUnitsPerSecond: !Ref WarmReadUnits}, !Ref AWS::NoValue]
        - IndexName: lists
          Projection: {ProjectionType: KEYS_ONLY}
          KeySchema:
            - {AttributeName: list_pk, KeyType: HASH}
            - {AttributeName: list_sk, KeyType: RANGE}
          WarmThroughput: !If
            - HasWarmWrites
            - ReadUnitsPerSecond: !If [HasWarmReads, !Ref WarmReadUnits, !Ref AWS::NoValue]
              WriteUnitsPerSecond: !Ref WarmWriteUnits
            - !If [HasWarmReads, {ReadUnitsPerSecond: !Ref WarmReadUnits}, !Ref AWS::NoValue]

  Queue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      # Six times the timeout of ApplyFunction, as AWS advises.
      VisibilityTimeout: 360
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn
        maxReceiveCount: 5

  OutboxQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 360
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn
        maxReceiveCount: 5

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  Secret:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: !Sub The first admin key and the provider secrets of ${AWS::StackName}
      KmsKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      # Any change below makes CloudFormation write a new value, without the keys that were added since.
      GenerateSecretString:
        SecretStringTemplate: "{}"
        GenerateStringKey: TALLYHOLD_ADMIN_KEY
        PasswordLength: 48
        ExcludePunctuation: true

  # `tallyhold setup` fills these two from the secret above. They have no value here, so no update can reset them.
  WebhookSecret:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: !Sub Intake's copy of the webhook secrets of ${AWS::StackName}. Written by tallyhold setup
      KmsKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  WorkerSecret:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: !Sub The background functions' copy of the credentials of ${AWS::StackName}. Written by tallyhold setup
      KmsKeyId: !If [HasKmsKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  FunctionLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /tallyhold/${AWS::StackName}
      RetentionInDays: !Ref LogRetentionDays

  AccessLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/vendedlogs/tallyhold/${AWS::StackName}
      RetentionInDays: !Ref LogRetentionDays

  # ---- API and functions

  Api:
    Type: AWS::Serverless::HttpApi
    Properties:
      # No StageName: a named stage would put itself in front of every path.
      DefaultRouteSettings:
        ThrottlingRateLimit: !Ref ApiRateLimit
        ThrottlingBurstLimit: !Ref ApiBurstLimit
      AccessLogSettings:
        DestinationArn: !GetAtt AccessLogs.Arn
        # API Gateway demands $context.requestId. The integration's id is the one that the functions log.
        Format: >-
          {"request_id":"$context.integration.requestId","gateway_request_id":"$context.requestId",
          "route":"$context.routeKey","status":"$context.status",
          "ms":"$context.responseLatency","error":"$context.integrationErrorMessage"}

  IntakeFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: tallyhold-intake}
    Properties:
      Description: Verifies and stores provider webhooks
      Role: !GetAtt IntakeRole.Arn
      Timeout: 30
      Environment:
        Variables:
          TALLYHOLD_QUEUE_URL: !Ref Queue
          TALLYHOLD_SECRET_COPY_ID: !Ref WebhookSecret
      Events:
        Webhooks:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: POST, Path: "/webhooks/{provider}"}

  GateFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: tallyhold-gate}
    Properties:
      Description: Accounts, holds, spends, grants and usage
      Role: !GetAtt GateRole.Arn
      Timeout: 30
      Environment:
        Variables:
          TALLYHOLD_QUEUE_URL: !Ref Queue
      Events:
        Api:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: ANY, Path: "/v1/{proxy+}"}
        Health:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: GET, Path: /healthz}
        OpenApi:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: GET, Path: /openapi.json}

  AdminFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: tallyhold-admin}
    Properties:
      Description: The admin API and the console
      Role: !GetAtt AdminRole.Arn
      # A report of the whole stack reads a share of every account.
      MemorySize: 1024
      Timeout: 30
      Environment:
        Variables:
          TALLYHOLD_QUEUE_URL: !Ref Queue
          TALLYHOLD_WEBHOOK_COPY_ID: !Ref WebhookSecret
          TALLYHOLD_WORKER_COPY_ID: !Ref WorkerSecret
          TALLYHOLD_IS_RESTORED: !If [IsRestored, "yes", "no"]
      Events:
        Api:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: ANY, Path: "/v1/admin/{proxy+}"}
        Console:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: ANY, Path: /console}
        ConsolePages:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: ANY, Path: "/console/{proxy+}"}

  ApplyFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: tallyhold-apply}
    Properties:
      Description: Applies stored events
      Role: !GetAtt ApplyRole.Arn
      Timeout: 60
      Environment:
        Variables:
          TALLYHOLD_QUEUE_URL: !Ref Queue
          TALLYHOLD_SECRET_COPY_ID: !Ref WorkerSecret
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt Queue.Arn
            BatchSize: 10
            # Without this, Lambda deletes the messages that the function reports as failed.
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig:
              MaximumConcurrency: !Ref ApplyConcurrency

  OutboxFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: tallyhold-outbox}
    Properties:
      Description: Delivers notices and pays top-ups
      Role: !GetAtt OutboxRole.Arn
      # Shorter than a top-up's lease.
      Timeout: 60
      Environment:
        Variables:
          TALLYHOLD_SECRET_COPY_ID: !Ref WorkerSecret
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt OutboxQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig:
              MaximumConcurrency: !Ref OutboxConcurrency

  SweeperFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: tallyhold-sweeper}
    Properties:
      Description: Ends lapsed holds and queues due events
      Role: !GetAtt SweeperRole.Arn
      Timeout: 60
      Environment:
        Variables:
          TALLYHOLD_QUEUE_URL: !Ref Queue
          TALLYHOLD_SECRET_COPY_ID: !Ref WorkerSecret
      # The next minute's run is the retry.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        EachMinute:
          Type: ScheduleV2
          Properties:
            # SAM's default name is the same in every stack, so a second stack would not deploy.
            Name: !Sub ${AWS::StackName}-sweeper
            ScheduleExpression: rate(1 minute)
            State: !Ref Schedules
            PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]

  ReporterFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: tallyhold-reporter}
    Properties:
      Description: Reports usage to the provider's meters
      Role: !GetAtt ReporterRole.Arn
      Timeout: 60
      Environment:
        Variables:
          TALLYHOLD_SECRET_COPY_ID: !Ref WorkerSecret
      # The next minute's run is the retry.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        EachMinute:
          Type: ScheduleV2
          Properties:
            Name: !Sub ${AWS::StackName}-reporter
            ScheduleExpression: rate(1 minute)
            State: !Ref Schedules
            PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]

  ReconcilerFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: tallyhold-reconciler}
    Properties:
      Description: Proves and repairs counters and meters against the ledger
      Role: !GetAtt ReconcilerRole.Arn
      Timeout: 540
      MemorySize: 512
      Environment:
        Variables:
          TALLYHOLD_QUEUE_URL: !Ref Queue
          TALLYHOLD_SECRET_COPY_ID: !Ref WorkerSecret
      # Lambda's retries stay on: nothing else starts a pass before the next night.
      EventInvokeConfig: {MaximumRetryAttempts: 2, MaximumEventAgeInSeconds: 3600}
      Events:
        Nightly:
          Type: ScheduleV2
          Properties:
            Name: !Sub ${AWS::StackName}-nightly
            ScheduleExpression: !Ref NightlySchedule
            State: !Ref Schedules
            PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
        Resume:
          Type: ScheduleV2
          Properties:
            Name: !Sub ${AWS::StackName}-resume
            ScheduleExpression: rate(10 minutes)
            State: !Ref Schedules
            PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
            Input: '{"pass":"resume"}'

  # ---- Permissions
  # The roles are written out because SAM's own would reach every log group and every queue in the account.
  # A transaction needs no action of its own: IAM checks each action inside it.

  RunFunction:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Write logs and read the secret
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !GetAtt FunctionLogs.Arn
          - Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: !Ref Secret
            # Until `tallyhold setup` has filled the copies and set this tag. A stack that is updated keeps working.
            Condition:
              StringNotEquals:
                aws:ResourceTag/TallyholdCopiedTo: !Ref WebhookSecret
          - !If
            - HasKmsKey
            - Effect: Allow
              Action: kms:Decrypt
              Resource: !Ref KmsKeyArn
              Condition:
                StringLike:
                  kms:ViaService: [dynamodb.*.amazonaws.com, secretsmanager.*.amazonaws.com]
            - !Ref AWS::NoValue

  GetAndPutItems:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Read and write single items
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:PutItem]
            Resource: !Sub
              - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
              - Name: !If [IsRestored, !Ref RestoredTable, !Ref Table]

  QueryAndDeleteItems:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Read many items, and delete one
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:BatchGetItem, dynamodb:Query, dynamodb:DeleteItem]
            Resource: !Sub
              - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
              - Name: !If [IsRestored, !Ref RestoredTable, !Ref Table]

  # Whoever changes a busy account commits the other callers' writes too, so each needs all of these.
  ChangeAccounts:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Commit a change to an account
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:UpdateItem, dynamodb:ConditionCheckItem]
            Resource: !Sub
              - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
              - Name: !If [IsRestored, !Ref RestoredTable, !Ref Table]
          - Effect: Allow
            Action: dynamodb:BatchWriteItem
            Resource: !Sub
              - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
              - Name: !If [IsRestored, !Ref RestoredTable, !Ref Table]
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["line#*"]

  QueryWork:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Find due work
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: dynamodb:Query
            Resource: !Sub
              - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}/index/work
              - Name: !If [IsRestored, !Ref RestoredTable, !Ref Table]

  QueryLists:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Read the lists index
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: dynamodb:Query
            Resource: !Sub
              - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}/index/lists
              - Name: !If [IsRestored, !Ref RestoredTable, !Ref Table]

  SendToQueue:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Queue an event
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn

  ReceiveFromQueue:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Let Lambda poll the queue
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
            Resource: !GetAtt Queue.Arn

  SendToOutbox:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Queue a notice or a top-up
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sqs:SendMessage
            Resource: !GetAtt OutboxQueue.Arn

  ReceiveFromOutbox:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Let Lambda poll the outbox's queue
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
            Resource: !GetAtt OutboxQueue.Arn

  ScanTable:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Find what an erased account has left
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: dynamodb:Scan
            Resource: !Sub
              - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
              - Name: !If [IsRestored, !Ref RestoredTable, !Ref Table]

  # Anyone can reach intake, so it alone has a list of the items that it may touch.
  BeIntake:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Read the catalog and the webhook secrets, and store events
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: !Ref WebhookSecret
          - Effect: Allow
            Action: dynamodb:GetItem
            Resource: !Sub
              - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
              - Name: !If [IsRestored, !Ref RestoredTable, !Ref Table]
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: [catalog, "event#*", "payload#*"]
          - Effect: Allow
            Action: dynamodb:PutItem
            Resource: !Sub
              - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
              - Name: !If [IsRestored, !Ref RestoredTable, !Ref Table]
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys: ["event#*", "payload#*"]

  # The others are denied what is sensitive, since each may have to commit any other write of a waiting caller.
  BeGate:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Check keys, and change neither them nor the catalog
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: !Ref Secret
          - Effect: Deny
            Action: [dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
            Resource: "*"
            Condition:
              ForAnyValue:StringLike:
                dynamodb:LeadingKeys: [catalog, catalog_versions, "catalog_text#*", api_keys, "sign_out#*"]

  BeAdmin:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Check keys, and compare the secret with its copies
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: [!Ref Secret, !Ref WebhookSecret, !Ref WorkerSecret]
          - Effect: Allow
            Action: secretsmanager:DescribeSecret
            Resource: !Ref Secret
          # For `tallyhold mend`.
          - !If
            - IsRestored
            - Effect: Allow
              Action: dynamodb:Scan
              Resource: !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${RestoredTable}
            - !Ref AWS::NoValue

  BeWorker:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Call providers and the app, and leave keys and the catalog alone
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: !Ref WorkerSecret
          - Effect: Deny
            Action: [dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
            Resource: "*"
            Condition:
              ForAnyValue:StringLike:
                dynamodb:LeadingKeys: [catalog, catalog_versions, "catalog_text#*", api_keys, "sign_out#*"]
          - Effect: Deny
            Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query]
            Resource: "*"
            Condition:
              ForAnyValue:StringLike:
                dynamodb:LeadingKeys: [api_keys]

  # For every role that may delete, except the sweeper's: it erases accounts.
  KeepRecords:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Neither delete nor edit the ledger, the change log, evidence or the marks of erasures
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Action: [dynamodb:DeleteItem, dynamodb:UpdateItem]
            Resource: "*"
            Condition:
              ForAnyValue:StringLike:
                dynamodb:LeadingKeys: ["ledger#*", "changes#*", "evidence#*", "erased:*"]

  IntakeRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !Ref RunFunction
        - !Ref SendToQueue
        - !Ref BeIntake

  GateRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !Ref RunFunction
        - !Ref GetAndPutItems
        - !Ref QueryAndDeleteItems
        - !Ref ChangeAccounts
        - !Ref QueryWork
        - !Ref QueryLists
        - !Ref SendToQueue
        - !Ref SendToOutbox
        - !Ref BeGate
        - !Ref KeepRecords

  AdminRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !Ref RunFunction
        - !Ref GetAndPutItems
        - !Ref QueryAndDeleteItems
        - !Ref ChangeAccounts
        - !Ref QueryWork
        - !Ref QueryLists
        - !Ref SendToQueue
        - !Ref SendToOutbox
        - !Ref BeAdmin
        - !Ref KeepRecords

  ApplyRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !Ref RunFunction
        - !Ref GetAndPutItems
        - !Ref QueryAndDeleteItems
        - !Ref ChangeAccounts
        - !Ref SendToQueue
        - !Ref ReceiveFromQueue
        - !Ref SendToOutbox
        - !Ref BeWorker
        - !Ref KeepRecords

  OutboxRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !Ref RunFunction
        - !Ref GetAndPutItems
        - !Ref QueryAndDeleteItems
        - !Ref ChangeAccounts
        - !Ref SendToOutbox
        - !Ref ReceiveFromOutbox
        - !Ref BeWorker
        - !Ref KeepRecords

  SweeperRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !Ref RunFunction
        - !Ref GetAndPutItems
        - !Ref QueryAndDeleteItems
        - !Ref ChangeAccounts
        - !Ref QueryWork
        - !Ref QueryLists
        - !Ref ScanTable
        - !Ref SendToQueue
        - !Ref SendToOutbox
        - !Ref BeWorker

  ReporterRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !Ref RunFunction
        - !Ref GetAndPutItems
        - !Ref QueryAndDeleteItems
        - !Ref QueryWork
        - !Ref SendToOutbox
        - !Ref BeWorker
        - !Ref KeepRecords

  ReconcilerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !Ref RunFunction
        - !Ref GetAndPutItems
        - !Ref QueryAndDeleteItems
        - !Ref ChangeAccounts
        - !Ref QueryWork
        - !Ref QueryLists
        - !Ref SendToQueue
        - !Ref SendToOutbox
        - !Ref BeWorker
        - !Ref KeepRecords

  # ---- Alarms. Each has an entry of the same name in docs/runbook.md.

  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties:
      TopicArn: !Ref AlarmTopic
      Protocol: email
      Endpoint: !Ref AlarmEmail

  DeadEventsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-dead-events
      AlarmDescription: An event failed six times and is not applied. See docs/runbook.md#dead-events
      Namespace: Tallyhold
      MetricName: DeadEvents
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-dead-letters
      AlarmDescription: A message could not be handled. See docs/runbook.md#dead-letters
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  OpenReviewsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-open-reviews
      AlarmDescription: A review needs a person. See docs/runbook.md#open-reviews
      Namespace: Tallyhold
      MetricName: OpenReviews
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: ignore
      AlarmActions: [!Ref AlarmTopic]

  UnplacedPaymentsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-unplaced-payments
      AlarmDescription: A payment gave its customer nothing. See docs/runbook.md#unplaced-payments
      Namespace: Tallyhold
      MetricName: UnplacedPayments
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: ignore
      AlarmActions: [!Ref AlarmTopic]

  UnconfirmedRepairsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-unconfirmed-repairs
      AlarmDescription: A repaired meter does not read back as the ledger's total. See docs/runbook.md#unconfirmed-repairs
      Namespace: Tallyhold
      MetricName: UnconfirmedRepairs
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  UnreadableLimitsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-unreadable-limits
      AlarmDescription: Limits cannot be read from Kinde. See docs/runbook.md#unreadable-limits
      Namespace: Tallyhold
      MetricName: UnreadableLimits
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  CountersRebuiltAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-counters-rebuilt
      AlarmDescription: A counter differed from the ledger. See docs/runbook.md#counters-rebuilt
      Namespace: Tallyhold
      MetricName: CountersRebuilt
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  EventBacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-event-backlog
      AlarmDescription: Due events are not being applied. See docs/runbook.md#event-backlog
      Namespace: Tallyhold
      MetricName: EventBacklogSeconds
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 300
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  OutboxBacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-outbox-backlog
      AlarmDescription: Due notices and top-ups are not being worked on. See docs/runbook.md#outbox-backlog
      Namespace: Tallyhold
      MetricName: OutboxBacklogSeconds
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 300
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  HoldBacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-hold-backlog
      AlarmDescription: Lapsed holds are not being ended. See docs/runbook.md#hold-backlog
      Namespace: Tallyhold
      MetricName: HoldBacklogSeconds
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 300
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ReportBacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-report-backlog
      AlarmDescription: Usage is not reaching the provider's meter. See docs/runbook.md#report-backlog
      Namespace: Tallyhold
      MetricName: ReportBacklogSeconds
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 900
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 900
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  WorkFailuresAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-work-failures
      AlarmDescription: Scheduled work keeps failing. See docs/runbook.md#work-failures
      Namespace: Tallyhold
      MetricName: WorkFailures
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 900
      EvaluationPeriods: 8
      DatapointsToAlarm: 2
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  SweeperStoppedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-sweeper-stopped
      AlarmDescription: The sweeper has not finished a run for 10 minutes. See docs/runbook.md#sweeper-stopped
      Namespace: Tallyhold
      MetricName: SweeperRuns
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]

  ReporterStoppedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-reporter-stopped
      AlarmDescription: The reporter has not finished a run for 10 minutes. See docs/runbook.md#reporter-stopped
      Namespace: Tallyhold
      MetricName: ReporterRuns
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]

  ReconcilerStoppedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-reconciler-stopped
      AlarmDescription: The reconciler has not finished a run for an hour. See docs/runbook.md#reconciler-stopped
      Namespace: Tallyhold
      MetricName: ReconcilerRuns
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 1800
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]

  NightlyPassMissingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-nightly-pass-missing
      AlarmDescription: No pass over all accounts has finished for 36 hours. See docs/runbook.md#nightly-pass-missing
      Namespace: Tallyhold
      MetricName: ReconcilerPasses
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 36
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]

  ServerErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-server-errors
      AlarmDescription: The API keeps answering 5xx. See docs/runbook.md#server-errors
      Namespace: AWS/ApiGateway
      MetricName: 5xx
      Dimensions: [{Name: ApiId, Value: !Ref Api}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  # The table's metrics leave out its indexes, though a hot index throttles the table's writes.
  TableThrottledAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-table-throttled
      AlarmDescription: DynamoDB keeps throttling the table or an index. See docs/runbook.md#table-throttled
      Metrics:
        - Id: throttles
          Label: Throttle events
          # An alarm on DynamoDB's metrics keeps its state while they are missing, so without FILL it would never clear.
          Expression: >-
            FILL(table_reads, 0) + FILL(table_writes, 0) + FILL(work_reads, 0) +
            FILL(work_writes, 0) + FILL(lists_reads, 0) + FILL(lists_writes, 0)
          ReturnData: true
        - Id: table_reads
          ReturnData: false
          MetricStat:
            Stat: Sum
            Period: 60
            Metric:
              Namespace: AWS/DynamoDB
              MetricName: ReadThrottleEvents
              Dimensions:
                - {Name: TableName, Value: !If [IsRestored, !Ref RestoredTable, !Ref Table]}
        - Id: table_writes
          ReturnData: false
          MetricStat:
            Stat: Sum
            Period: 60
            Metric:
              Namespace: AWS/DynamoDB
              MetricName: WriteThrottleEvents
              Dimensions:
                - {Name: TableName, Value: !If [IsRestored, !Ref RestoredTable, !Ref Table]}
        - Id: work_reads
          ReturnData: false
          MetricStat:
            Stat: Sum
            Period: 60
            Metric:
              Namespace: AWS/DynamoDB
              MetricName: ReadThrottleEvents
              Dimensions:
                - {Name: TableName, Value: !If [IsRestored, !Ref RestoredTable, !Ref Table]}
                - {Name: GlobalSecondaryIndexName, Value: work}
        - Id: work_writes
          ReturnData: false
          MetricStat:
            Stat: Sum
            Period: 60
            Metric:
              Namespace: AWS/DynamoDB
              MetricName: WriteThrottleEvents
              Dimensions:
                - {Name: TableName, Value: !If [IsRestored, !Ref RestoredTable, !Ref Table]}
                - {Name: GlobalSecondaryIndexName, Value: work}
        - Id: lists_reads
          ReturnData: false
          MetricStat:
            Stat: Sum
            Period: 60
            Metric:
              Namespace: AWS/DynamoDB
              MetricName: ReadThrottleEvents
              Dimensions:
                - {Name: TableName, Value: !If [IsRestored, !Ref RestoredTable, !Ref Table]}
                - {Name: GlobalSecondaryIndexName, Value: lists}
        - Id: lists_writes
          ReturnData: false
          MetricStat:
            Stat: Sum
            Period: 60
            Metric:
              Namespace: AWS/DynamoDB
              MetricName: WriteThrottleEvents
              Dimensions:
                - {Name: TableName, Value: !If [IsRestored, !Ref RestoredTable, !Ref Table]}
                - {Name: GlobalSecondaryIndexName, Value: lists}
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      # Dashboard names are shared by all regions.
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub
        - |
          {"widgets": [
          {"type": "alarm", "width": 24, "height": 4, "properties": {"title": "Alarms", "alarms": [
              "${DeadEventsAlarm.Arn}",
              "${DeadLettersAlarm.Arn}",
              "${OpenReviewsAlarm.Arn}",
              "${UnplacedPaymentsAlarm.Arn}",
              "${UnconfirmedRepairsAlarm.Arn}",
              "${UnreadableLimitsAlarm.Arn}",
              "${CountersRebuiltAlarm.Arn}",
              "${EventBacklogAlarm.Arn}",
              "${OutboxBacklogAlarm.Arn}",
              "${HoldBacklogAlarm.Arn}",
              "${ReportBacklogAlarm.Arn}",
              "${WorkFailuresAlarm.Arn}",
              "${SweeperStoppedAlarm.Arn}",
              "${ReporterStoppedAlarm.Arn}",
              "${ReconcilerStoppedAlarm.Arn}",
              "${NightlyPassMissingAlarm.Arn}",
              "${ServerErrorsAlarm.Arn}",
              "${TableThrottledAlarm.Arn}"]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Requests", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/ApiGateway", "Count", "ApiId", "${Api}"],
              ["AWS/ApiGateway", "4xx", "ApiId", "${Api}"],
              ["AWS/ApiGateway", "5xx", "ApiId", "${Api}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Latency, p99", "region": "${AWS::Region}", "stat": "p99", "period": 60, "metrics": [
              ["AWS/ApiGateway", "Latency", "ApiId", "${Api}"],
              ["AWS/ApiGateway", "IntegrationLatency", "ApiId", "${Api}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Oldest waiting work", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["Tallyhold", "EventBacklogSeconds", "Stack", "${AWS::StackName}"],
              ["Tallyhold", "OutboxBacklogSeconds", "Stack", "${AWS::StackName}"],
              ["Tallyhold", "HoldBacklogSeconds", "Stack", "${AWS::StackName}"],
              ["Tallyhold", "ReportBacklogSeconds", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Waiting for a person", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
              ["Tallyhold", "OpenReviews", "Stack", "${AWS::StackName}"],
              ["Tallyhold", "UnplacedPayments", "Stack", "${AWS::StackName}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadLetterQueue.QueueName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Failures", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["Tallyhold", "DeadEvents", "Stack", "${AWS::StackName}"],
              ["Tallyhold", "WorkFailures", "Stack", "${AWS::StackName}"],
              ["Tallyhold", "UnreadableLimits", "Stack", "${AWS::StackName}"],
              ["Tallyhold", "UnconfirmedRepairs", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Repairs", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["Tallyhold", "ExpiredHolds", "Stack", "${AWS::StackName}"],
              ["Tallyhold", "MeterRepairs", "Stack", "${AWS::StackName}"],
              ["Tallyhold", "CountersRebuilt", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Scheduled runs", "region": "${AWS::Region}", "stat": "Sum", "period": 600, "metrics": [
              ["Tallyhold", "SweeperRuns", "Stack", "${AWS::StackName}"],
              ["Tallyhold", "ReporterRuns", "Stack", "${AWS::StackName}"],
              ["Tallyhold", "ReconcilerRuns", "Stack", "${AWS::StackName}"],
              ["Tallyhold", "ReconcilerPasses", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Function errors", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/Lambda", "Errors", "FunctionName", "${IntakeFunction}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${GateFunction}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AdminFunction}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${ApplyFunction}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${OutboxFunction}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${SweeperFunction}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${ReporterFunction}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${ReconcilerFunction}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Function throttles", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/Lambda", "Throttles", "FunctionName", "${IntakeFunction}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${GateFunction}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${AdminFunction}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${ApplyFunction}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${OutboxFunction}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${SweeperFunction}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${ReporterFunction}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${ReconcilerFunction}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Table units", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/DynamoDB", "ConsumedReadCapacityUnits", "TableName", "${TableName}"],
              ["AWS/DynamoDB", "ConsumedWriteCapacityUnits", "TableName", "${TableName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Table contention", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/DynamoDB", "TransactionConflict", "TableName", "${TableName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Table throttles", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/DynamoDB", "ReadThrottleEvents", "TableName", "${TableName}"],
              ["AWS/DynamoDB", "WriteThrottleEvents", "TableName", "${TableName}"],
              ["AWS/DynamoDB", "ReadThrottleEvents", "TableName", "${TableName}", "GlobalSecondaryIndexName", "work"],
              ["AWS/DynamoDB", "WriteThrottleEvents", "TableName", "${TableName}", "GlobalSecondaryIndexName", "work"],
              ["AWS/DynamoDB", "ReadThrottleEvents", "TableName", "${TableName}", "GlobalSecondaryIndexName", "lists"],
              ["AWS/DynamoDB", "WriteThrottleEvents", "TableName", "${TableName}", "GlobalSecondaryIndexName", "lists"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Concurrency in the account", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["AWS/Lambda", "ConcurrentExecutions"]]}}
          ]}
        - TableName: !If [IsRestored, !Ref RestoredTable, !Ref Table]

Outputs:
  ApiUrl:
    Description: The value of TALLYHOLD_URL
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}
  StripeWebhookUrl:
    Description: The endpoint that tallyhold setup creates at Stripe
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/webhooks/stripe
  KindeWebhookUrl:
    Description: Paste into Kinde as a webhook endpoint
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/webhooks/kinde
  PaddleWebhookUrl:
    Description: The notification destination that tallyhold setup creates at Paddle
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/webhooks/paddle
  ConsoleUrl:
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/console
  DashboardUrl:
    Value: !Sub https://console.aws.amazon.com/cloudwatch/home?region=${AWS::Region}#dashboards:name=${Dashboard}
  SecretArn:
    Description: Holds TALLYHOLD_ADMIN_KEY, and the secrets that tallyhold setup adds
    Value: !Ref Secret
  WebhookSecretArn:
    Value: !Ref WebhookSecret
  WorkerSecretArn:
    Value: !Ref WorkerSecret
  TableName:
    Value: !If [IsRestored, !Ref RestoredTable, !Ref Table]
  DeadLetterQueueUrl:
    Value: !Ref DeadLetterQueue
  AlarmTopicArn:
    Value: !Ref AlarmTopic
  ReconcilerFunctionName:
    Description: Invoke it to start a pass over all accounts now
    Value: !Ref ReconcilerFunction
