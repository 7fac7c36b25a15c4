apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.columns.test}
spec:
  group: columns.test
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                free: {type: object, x-kubernetes-preserve-unknown-fields: true}
                colour: {type: string}
                size: {type: integer}
                shiny: {type: boolean}
      selectableFields: [{jsonPath: .spec.colour}, {jsonPath: .spec.size}, {jsonPath: .spec.shiny}]
      additionalPrinterColumns:
        - {name: String, type: string, jsonPath: .spec.free.value, description: any value}
        - {name: Integer, type: integer, format: int64, jsonPath: .spec.free.value}
        - {name: Number, type: number, jsonPath: .spec.free.value, priority: 1}
        - {name: Boolean, type: boolean, jsonPath: .spec.free.value, priority: 2}
        - {name: Date, type: date, jsonPath: .spec.free.value}
        - {name: Ready, type: string, jsonPath: '.spec.free.items[?(@.type=="Ready")].status'}
        - {name: Every, type: string, jsonPath: '.spec.free.items[*].status'}
        - {name: Third, type: string, jsonPath: '.spec.free.items[2].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.columns.test}
spec:
  group: columns.test
  scope: Cluster
  names: {plural: gadgets, kind: Gadget}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
